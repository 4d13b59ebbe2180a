# leakbrake with its libraries, the C library and cp, and nothing else. It runs as any user, with a read-only root.
#
#   ./bootstrap build && make -C build portable
#   podman build -t leakbrake .
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS parts
ADD build/portable/leakbrake-*-linux-*.tar.gz /unpacked/
RUN mkdir -p /image/opt /image/tmp && chmod 1777 /image/tmp \
    && mv /unpacked/leakbrake-* /image/opt/leakbrake \
    && printf '#!/bin/sh\nexec /leakbrake/bin/leakbrake "$@"\n' >/image/opt/leakbrake/on-path \
    && chmod 755 /image/opt/leakbrake/on-path \
    && cp -L --parents /bin/cp $(ldd /bin/cp /image/opt/leakbrake/bin/* | grep -o '[[:space:]]/lib[^ ]*') /image

FROM scratch
COPY --from=parts /image /
ENV PATH=/opt/leakbrake/bin:/bin
USER 65534:65534
ENTRYPOINT ["leakbrake"]
