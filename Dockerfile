FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/brink ./cmd/brink
RUN mkdir -p /out/data /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/brink /brink
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
# This address needs tokens. /data is used only without BRINK_NATS_URL and BRINK_REDIS_URL.
ENV BRINK_LISTEN=:8420 BRINK_DATA=/data
EXPOSE 8420
ENTRYPOINT ["/brink"]
CMD ["serve"]
