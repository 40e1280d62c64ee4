ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin imgcompat && mkdir /cache

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/imgcompat /usr/local/bin/imgcompat
COPY --from=build --chown=65532:65532 /cache /var/cache/imgcompat
USER 65532:65532
ENV IMGCOMPAT_LISTEN=0.0.0.0:5000 IMGCOMPAT_CACHE_DIR=/var/cache/imgcompat
EXPOSE 5000
ENTRYPOINT ["/usr/local/bin/imgcompat"]
CMD ["serve"]
