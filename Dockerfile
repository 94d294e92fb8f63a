FROM rust:1.95-bookworm AS build
WORKDIR /leaf
COPY . .
RUN cargo build --locked --release --features etcd && strip target/release/leaf

FROM gcr.io/distroless/cc-debian12
COPY --from=build /leaf/target/release/leaf /usr/local/bin/leaf
USER 65534:65534
# Empty, so that a forgotten store is an error and not a counter that dies with the container.
ENV LEAF_STORE="" LEAF_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["leaf"]
CMD ["serve"]
