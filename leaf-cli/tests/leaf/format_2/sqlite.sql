BEGIN TRANSACTION;
CREATE TABLE `leaf_alloc` (
    biz_tag     TEXT    NOT NULL PRIMARY KEY,
    max_id      INTEGER NOT NULL DEFAULT 1,
    step        INTEGER NOT NULL,
    description TEXT,
    update_time TEXT    NOT NULL DEFAULT CURRENT_TIMESTAMP
) WITHOUT ROWID;
INSERT INTO leaf_alloc VALUES('orders#',1,1000,'ffa20cedefa7139f day Asia/Shanghai ORD-{date:%Y%m%d}-{n:6}','2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('orders#ffa20cedefa7139f',1,1000,'ffa20cedefa7139f day Asia/Shanghai ORD-{date:%Y%m%d}-{n:6}','2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('orders/acme@2026-12-30',3,1000,NULL,'2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('orders@2026-12-30',4,1000,NULL,'2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('parcels#',1,1000,'fa29e3b1ed882cd8 month UTC {date:%y%m}{opaque:6:base32}{check}','2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('parcels#fa29e3b1ed882cd8',1,1000,'fa29e3b1ed882cd8 month UTC {date:%y%m}{opaque:6:base32}{check}','2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('parcels/acme@2026-12',4,1000,NULL,'2026-12-29 23:46:48');
INSERT INTO leaf_alloc VALUES('parcels@2026-12',3,1000,NULL,'2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('tickets',4,1000,NULL,'2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('tickets#',1,1000,'01ef9dd9bf3cb3f1 never UTC T{opaque:10}{check}','2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('tickets#01ef9dd9bf3cb3f1',1,1000,'01ef9dd9bf3cb3f1 never UTC T{opaque:10}{check}','2026-12-29 23:46:47');
INSERT INTO leaf_alloc VALUES('tickets/订单',3,1000,NULL,'2026-12-29 23:46:47');
COMMIT;
