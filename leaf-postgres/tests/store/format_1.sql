CREATE TABLE public.leaf_alloc (
    biz_tag character varying(128) NOT NULL COLLATE pg_catalog."C",
    max_id bigint DEFAULT 1 NOT NULL,
    step integer NOT NULL,
    description character varying(256),
    update_time timestamp with time zone DEFAULT now() NOT NULL
);
INSERT INTO public.leaf_alloc VALUES ('orders', 1006, 1000, NULL, '2026-12-25 08:42:00.187283+00');
INSERT INTO public.leaf_alloc VALUES ('tickets', 9007199254740993, 1000, NULL, '2026-12-25 08:42:00.212588+00');
INSERT INTO public.leaf_alloc VALUES ('订单', 505, 50, 'Orders, in Chinese', '2026-12-25 08:42:00.250442+00');
ALTER TABLE ONLY public.leaf_alloc
    ADD CONSTRAINT leaf_alloc_pkey PRIMARY KEY (biz_tag);
