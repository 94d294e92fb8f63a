CREATE TABLE public.leaf_alloc (
    biz_tag character varying(128) NOT NULL COLLATE pg_catalog."C",
    max_id bigint DEFAULT 1 NOT NULL,
    step integer NOT NULL,
    description character varying(256),
    update_time timestamp with time zone DEFAULT now() NOT NULL
);
INSERT INTO public.leaf_alloc VALUES ('orders#', 1, 1000, 'ffa20cedefa7139f day Asia/Shanghai ORD-{date:%Y%m%d}-{n:6}', '2026-12-29 23:46:49.343933+00');
INSERT INTO public.leaf_alloc VALUES ('orders#ffa20cedefa7139f', 1, 1000, 'ffa20cedefa7139f day Asia/Shanghai ORD-{date:%Y%m%d}-{n:6}', '2026-12-29 23:46:49.38318+00');
INSERT INTO public.leaf_alloc VALUES ('orders@2026-12-30', 4, 1000, NULL, '2026-12-29 23:46:49.399984+00');
INSERT INTO public.leaf_alloc VALUES ('orders/acme@2026-12-30', 3, 1000, NULL, '2026-12-29 23:46:49.50863+00');
INSERT INTO public.leaf_alloc VALUES ('tickets#', 1, 1000, '01ef9dd9bf3cb3f1 never UTC T{opaque:10}{check}', '2026-12-29 23:46:49.584508+00');
INSERT INTO public.leaf_alloc VALUES ('tickets#01ef9dd9bf3cb3f1', 1, 1000, '01ef9dd9bf3cb3f1 never UTC T{opaque:10}{check}', '2026-12-29 23:46:49.588899+00');
INSERT INTO public.leaf_alloc VALUES ('tickets', 4, 1000, NULL, '2026-12-29 23:46:49.605286+00');
INSERT INTO public.leaf_alloc VALUES ('tickets/订单', 3, 1000, NULL, '2026-12-29 23:46:49.731304+00');
INSERT INTO public.leaf_alloc VALUES ('parcels#', 1, 1000, 'fa29e3b1ed882cd8 month UTC {date:%y%m}{opaque:6:base32}{check}', '2026-12-29 23:46:49.81725+00');
INSERT INTO public.leaf_alloc VALUES ('parcels#fa29e3b1ed882cd8', 1, 1000, 'fa29e3b1ed882cd8 month UTC {date:%y%m}{opaque:6:base32}{check}', '2026-12-29 23:46:49.821976+00');
INSERT INTO public.leaf_alloc VALUES ('parcels@2026-12', 3, 1000, NULL, '2026-12-29 23:46:49.836063+00');
INSERT INTO public.leaf_alloc VALUES ('parcels/acme@2026-12', 4, 1000, NULL, '2026-12-29 23:46:49.924751+00');
ALTER TABLE ONLY public.leaf_alloc
    ADD CONSTRAINT leaf_alloc_pkey PRIMARY KEY (biz_tag);
