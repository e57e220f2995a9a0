FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY e2e/go.mod e2e/
RUN go mod download
COPY . .
ARG VERSION=dev
RUN make build VERSION="$VERSION"

# Alpine brings the public root certificates, and wget for health checks.
FROM alpine:3
COPY --from=build /src/bin/tailrace /usr/local/bin/tailrace
USER 65532:65532
ENV TAILRACE_HTTP=0.0.0.0:8383
EXPOSE 8383
ENTRYPOINT ["tailrace"]
CMD ["run"]
