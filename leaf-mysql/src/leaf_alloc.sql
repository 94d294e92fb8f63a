CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     VARBINARY(128) NOT NULL PRIMARY KEY,
    max_id      BIGINT         NOT NULL DEFAULT 1,
    step        INT            NOT NULL,
    description VARCHAR(256),
    update_time TIMESTAMP      NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP
) ENGINE = InnoDB, CHARSET = utf8mb4
