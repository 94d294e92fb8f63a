CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag     TEXT    NOT NULL PRIMARY KEY,
    max_id      INTEGER NOT NULL DEFAULT 1,
    step        INTEGER NOT NULL,
    description TEXT,
    update_time TEXT    NOT NULL DEFAULT CURRENT_TIMESTAMP
) WITHOUT ROWID
