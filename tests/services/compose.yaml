# Host networking, because an engine may have no bridge. The fixtures choose the ports.
version: "2.4" # Compose 1 needs it, and later releases ignore it
services:
  registry:
    image: ${REGISTRY_IMAGE}
    network_mode: host
    environment:
      REGISTRY_HTTP_ADDR: ${OPEN_ADDRESS}
  guarded-registry:
    image: ${REGISTRY_IMAGE}
    network_mode: host
    environment:
      REGISTRY_HTTP_ADDR: ${GUARDED_ADDRESS}
      REGISTRY_AUTH: htpasswd
      REGISTRY_AUTH_HTPASSWD_REALM: tests
      REGISTRY_AUTH_HTPASSWD_PATH: /htpasswd
