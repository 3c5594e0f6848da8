# The image that packaging/image makes, for those who have Docker: docker build -t actiond .
FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist && packaging/image-root target/dist/actiond /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
WORKDIR /etc/actiond
ENV PATH=/usr/bin CACHE_DIRECTORY=/tmp/cache
ENTRYPOINT ["/usr/bin/actiond"]
CMD ["serve"]
