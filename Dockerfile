# One file for linux/amd64, linux/arm64 and windows/amd64. Each is built on Linux, by `docker buildx build --platform`.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch
ARG WINDOWS_IMAGE=mcr.microsoft.com/oss/kubernetes/windows-host-process-containers-base-image:v1.0.0
# Docker's old builder names no target and builds every stage, and it could not pull a Windows image.
ARG WINDOWS_BASE=${TARGETOS:+${WINDOWS_IMAGE}}

FROM --platform=${BUILDPLATFORM:-linux} ${BUILD_IMAGE} AS build
ARG TARGETOS
ARG TARGETARCH
WORKDIR /source
COPY . .
RUN sh deploy/build.sh "${TARGETOS:-linux}" "${TARGETARCH:-}" /out && mkdir /empty

# The node agent, as a HostProcess container. It runs on every Windows release.
FROM ${WINDOWS_BASE:-scratch} AS windows
COPY --from=build /out/ /
ENV PATH='C:\Windows\system32;C:\Windows'
ENTRYPOINT ["imgcompat.exe"]

FROM ${RUNTIME_IMAGE} AS linux
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /var/cache/imgcompat
COPY --from=build --chown=65532:65532 /empty /home/nonroot
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
ENV PATH=/usr/local/bin:/usr/bin:/bin HOME=/home/nonroot
ENV IMGCOMPAT_LISTEN=0.0.0.0:5000 IMGCOMPAT_CACHE_DIR=/var/cache/imgcompat
EXPOSE 5000
ENTRYPOINT ["/usr/local/bin/imgcompat"]
CMD ["serve"]

FROM ${TARGETOS:-linux}
