# A broker for a server: Redis, two replicas behind Caddy, and the worker. See docs/operations.md.
#
#   deploy/make-env broker.example.com && docker compose up --build --detach --wait
#   docker compose exec broker-1 peerhail-broker signup

name: peerhail

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # It rotates; the default driver fills the disk.

x-peerhail: &peerhail
  <<: *service
  build: { context: ., dockerfile: deploy/Dockerfile }
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

# Each device is one socket in its replica, and two in Caddy.
x-many-sockets: &many-sockets
  nofile: { soft: 262144, hard: 262144 }

x-store: &store
  PEERHAIL_BROKER_REDIS_URL: redis://:${PEERHAIL_REDIS_PASSWORD:?run deploy/make-env HOST to write .env}@redis:6379

x-replica: &replica
  <<: *peerhail
  command: [peerhail-broker, serve]
  environment:
    <<: *store
    PEERHAIL_BROKER_LISTEN: 0.0.0.0:7420
    PEERHAIL_BROKER_BEHIND_PROXY: "true"
    PEERHAIL_BROKER_PUBLIC_URL: https://${PEERHAIL_HOST:?run deploy/make-env HOST to write .env}:443
    PEERHAIL_BROKER_SECRET: ${PEERHAIL_BROKER_SECRET:?run deploy/make-env HOST to write .env}
    PEERHAIL_BROKER_OPERATOR_TOKEN: ${PEERHAIL_BROKER_OPERATOR_TOKEN:?run deploy/make-env HOST to write .env}
    PEERHAIL_BROKER_RECONNECT_GRACE: ${PEERHAIL_BROKER_RECONNECT_GRACE:-}
    PEERHAIL_BROKER_HEARTBEAT: ${PEERHAIL_BROKER_HEARTBEAT:-}
    PEERHAIL_BROKER_HANDSHAKE_TIMEOUT: ${PEERHAIL_BROKER_HANDSHAKE_TIMEOUT:-}
    PEERHAIL_BROKER_MAILBOX_QUOTA: ${PEERHAIL_BROKER_MAILBOX_QUOTA:-}
    PEERHAIL_BROKER_JOBS_EVERY: ${PEERHAIL_BROKER_JOBS_EVERY:-}
  expose: ["7420"]
  networks: [relay, store]
  ulimits: *many-sockets
  stop_grace_period: 20s # Longer than a drain can take.
  depends_on:
    redis: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -Sc, "import urllib.request as r; r.urlopen('http://127.0.0.1:7420/readyz')"]
    interval: 5s
    timeout: 5s
    start_period: 30s

x-device: &device
  <<: *peerhail
  profiles: [devices]
  environment:
    PEERHAIL_HOME: /home/peerhail/.peerhail
    SSL_CERT_FILE: /trust/root.crt
  depends_on:
    trust: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, peerhail, status]
    interval: 5s
    timeout: 5s
    start_period: 30s

services:
  redis:
    <<: *service
    image: redis:7.4-alpine
    user: redis
    # A write is on disk before it is answered, and a full Redis refuses mail instead of dropping some.
    command: >-
      redis-server --bind 0.0.0.0 --port 6379 --dir /data
      --requirepass "${PEERHAIL_REDIS_PASSWORD:?run deploy/make-env HOST to write .env}"
      --appendonly yes --appendfsync always --save ""
      --maxmemory ${PEERHAIL_REDIS_MEMORY:-1gb} --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${PEERHAIL_REDIS_PASSWORD:?run deploy/make-env HOST to write .env}
    expose: ["6379"]
    networks: [store]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      timeout: 5s
      start_period: 2m # Loading a full append-only file.

  # Named, not scaled, so that Caddy can check each one and an upgrade can take them in turn.
  broker-1: *replica
  broker-2: *replica

  worker:
    <<: *peerhail
    command: [peerhail-broker, worker]
    environment: *store
    networks: [store]
    depends_on:
      redis: { condition: service_healthy }
    healthcheck:
      # Not `doctor`, which also fails for faults that are not the worker's.
      test:
        - CMD
        - python
        - -c
        - |
          import os
          from broker.jobs.queue import health
          from broker.settings import Settings
          raise SystemExit(not health(Settings(redis_url=os.environ["PEERHAIL_BROKER_REDIS_URL"])).workers)
      interval: 20s
      timeout: 10s
      start_period: 30s

  caddy:
    <<: *service
    image: &caddy caddy:2.11-alpine
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    environment:
      HOST: ${PEERHAIL_HOST:?run deploy/make-env HOST to write .env}
      REPLICAS: broker-1:7420 broker-2:7420
      BIND: 0.0.0.0
      HTTP_PORT: "80"
      HTTPS_PORT: "443"
      HEALTH_PORT: "8080"
      XDG_DATA_HOME: /data
    ports: ["80:80", "443:443"]
    expose: ["8080"]
    networks:
      relay:
      default:
        # So that the devices below dial the same name as everyone else.
        aliases: ["${PEERHAIL_HOST:?run deploy/make-env HOST to write .env}"]
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "caddy:/data"]
    ulimits: *many-sockets
    depends_on:
      broker-1: { condition: service_started }
      broker-2: { condition: service_started }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 5s
      timeout: 10s
      start_period: 30s

  # The profile `devices` adds two device agents. For a private name Caddy is its own certificate
  # authority; this hands the agents its root certificate, and keeps its keys from them.
  trust:
    profiles: [devices]
    image: *caddy
    command: [install, -m, "0644", /data/caddy/pki/authorities/local/root.crt, /trust/root.crt]
    network_mode: none
    volumes: ["caddy:/data:ro", "trust:/trust"]
    depends_on:
      caddy: { condition: service_healthy }

  desk:
    <<: *device
    command: [peerhail, up, --foreground, --no-create, --name, desk]
    volumes: ["desk:/home/peerhail", "trust:/trust:ro"]

  laptop:
    <<: *device
    command: [peerhail, up, --foreground, --no-create, --name, laptop]
    volumes: ["laptop:/home/peerhail", "trust:/trust:ro"]

networks:
  relay: { internal: true }
  store: { internal: true }

volumes:
  redis:
  caddy:
  trust:
  desk:
  laptop:
