ARG BUILDER=golang:1.27

FROM ${BUILDER} AS build
# To become /data and /tmp in an image that has no mkdir.
WORKDIR /empty
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -ldflags "-s -w -X main.version=${VERSION}" -o /feedgate ./cmd/feedgate

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /tmp
COPY --from=build /feedgate /usr/local/bin/feedgate
ENV PATH=/usr/local/bin FEEDGATE_HTTP=:9464 FEEDGATE_DATA_DIR=/data
USER 65532:65532
VOLUME /data
EXPOSE 9464
ENTRYPOINT ["feedgate"]
CMD ["run"]
