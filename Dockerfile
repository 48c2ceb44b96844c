# docker build --build-arg VERSION=v1.2.0 --tag parley .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum Makefile ./
RUN go mod download
COPY cmd cmd
COPY pkg pkg
ARG TARGETOS TARGETARCH VERSION
RUN make build BINARY=/image/parley GOOS=$TARGETOS GOARCH=$TARGETARCH VERSION=$VERSION STRIP='-s -w' && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /image/parley /usr/bin/parley
COPY --from=build --chown=65532:65532 /empty /var/lib/parley
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
WORKDIR /var/lib/parley
EXPOSE 4022
ENTRYPOINT ["/usr/bin/parley"]
CMD ["serve", "--data", "/var/lib/parley", "--listen", "0.0.0.0:4022"]
