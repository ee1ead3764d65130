# Prefect on PostgreSQL, and one GPU worker. docs/deployment.md lists the variables.
name: livlr

x-livlr: &livlr
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: ${LIVLR_TARGET:-worker}
  init: true
  restart: unless-stopped

x-often: &often
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

services:
  database:
    image: postgres:16.6-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${LIVLR_DATABASE_PASSWORD:?Set LIVLR_DATABASE_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]

  server:
    <<: *livlr
    command: [/opt/livlr/docker/server.sh, --host, 0.0.0.0] # within the container; only `ports` is reachable
    environment:
      LIVLR_PASSWORD: ${LIVLR_PASSWORD:?Set LIVLR_PASSWORD}
      PREFECT_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: database
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${LIVLR_DATABASE_PASSWORD:?Set LIVLR_DATABASE_PASSWORD}
    ports:
      - 127.0.0.1:${LIVLR_PORT:-4200}:4200
    depends_on:
      database: { condition: service_healthy }
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]

  worker:
    <<: *livlr
    environment:
      LIVLR_PASSWORD: ${LIVLR_PASSWORD:?Set LIVLR_PASSWORD}
      LIVLR_DEVICE: cuda
      PREFECT_API_URL: http://server:4200/api
    volumes:
      - ${LIVLR_DATA:?Set LIVLR_DATA to the absolute path of your datasets}:/data:ro
      - store:/store
      - runs:/runs
      - weights:/weights
    shm_size: 8gb
    stop_grace_period: 30s
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
    depends_on:
      server: { condition: service_healthy }
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/health')"]

volumes:
  database:
  store:
  runs:
  weights:
