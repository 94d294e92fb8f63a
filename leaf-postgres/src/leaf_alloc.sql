CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     varchar(128) COLLATE "C" PRIMARY KEY,
    max_id      bigint       NOT NULL DEFAULT 1,
    step        integer      NOT NULL,
    description varchar(256),
    update_time timestamptz  NOT NULL DEFAULT now()
)
