# An image for `feedtune sweep --kubernetes`. For Python targets, name your training image:
#   docker build --build-arg BASE=your-image -t feedtune .
ARG BASE=debian:12-slim

FROM golang:1.26-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libturbojpeg0-dev
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN scripts/build-static.sh /out/feedtune

FROM ${BASE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /usr/local/share/feedtune/certs/
ENV SSL_CERT_DIR=/etc/ssl/certs:/usr/local/share/feedtune/certs
COPY --from=build /out/feedtune /usr/local/bin/feedtune
COPY --from=build /out/THIRD_PARTY_NOTICES.txt /usr/local/share/feedtune/
ENTRYPOINT ["feedtune"]
