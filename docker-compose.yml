# The whole pipeline on one Kafka node. docs/production.md explains it.
name: tweetcat

x-environment: &environment
  TWEETCAT_KAFKA: kafka:19092
  TWEETCAT_HOST: 0.0.0.0
  # Each source has its own topics and home, so that nothing learned from the sample meets real posts.
  TWEETCAT_TOPIC_PREFIX: tweetcat-${TWEETCAT_SOURCE:-sample}
  TWEETCAT_HOME: /data/${TWEETCAT_SOURCE:-sample}
  TWEETCAT_HASHTAGS: ${TWEETCAT_HASHTAGS:-}

x-healthcheck: &healthcheck
  test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/healthz', timeout=5)"]
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s

x-service: &service
  build: .
  environment: *environment
  healthcheck: *healthcheck
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_RETENTION_MINUTES: 525600
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "127.0.0.1:19092"]
      interval: 15s
      timeout: 20s
      retries: 5
      start_period: 60s

  collector:
    <<: *service
    command: [collect, --port, "9100"]
    # A live feed restarts like every other service. With no source, the sample is collected once.
    restart: ${TWEETCAT_SOURCE:+unless-stopped}
    environment:
      <<: *environment
      TWEETCAT_SOURCE: ${TWEETCAT_SOURCE:-sample}
      TWEETCAT_SPEED: ${TWEETCAT_SPEED:-}
      TWEETCAT_KEEP_UNTAGGED: ${TWEETCAT_KEEP_UNTAGGED:-}
      TWEETCAT_BUDGET: ${TWEETCAT_BUDGET:-}
      TWEETCAT_X_BEARER_TOKEN: ${TWEETCAT_X_BEARER_TOKEN:-}

  trainer:
    <<: *service
    command: [serve, trainer, --port, "9100"]
    environment:
      <<: *environment
      TWEETCAT_ENCODER: ${TWEETCAT_ENCODER:-}
      # In the volume, so that the encoder is downloaded once.
      HF_HOME: /data/huggingface
    volumes: ["trainer:/data"]

  worker:
    <<: *service
    command: [serve, worker, --port, "9100"]
    # A worker that found no trainer would label a backlog with no model.
    depends_on:
      trainer:
        condition: service_healthy
    deploy:
      replicas: 2

  # Run only one. Its state is in the log.
  alerts:
    <<: *service
    command: [serve, alerts, --port, "9100"]
    environment:
      <<: *environment
      TWEETCAT_ALERT_WEBHOOK: ${TWEETCAT_ALERT_WEBHOOK:-}
      TWEETCAT_ALERT_MIN_SHARE: ${TWEETCAT_ALERT_MIN_SHARE:-}
    volumes: ["alerts:/data"]

  dashboard:
    <<: *service
    # It listens beyond its container's loopback, so it needs a token: the one given, or one made at the first start.
    entrypoint:
      - sh
      - -ec
      - |
        file=/run/secrets/api_token
        [ -z "$$TWEETCAT_API_TOKEN" ] || printf %s "$$TWEETCAT_API_TOKEN" > $$file
        [ -s $$file ] || python -c 'import secrets; print(secrets.token_hex(16))' > $$file
        TWEETCAT_API_TOKEN=$$(cat $$file) exec tweetcat "$$@"
      - tweetcat
    command: [serve, dashboard, --port, "8000"]
    environment:
      <<: *environment
      TWEETCAT_API_TOKEN: ${TWEETCAT_API_TOKEN:-}
      # For suggestions and draft matching.
      TWEETCAT_ENCODER: ${TWEETCAT_ENCODER:-}
      HF_HOME: /data/huggingface
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["dashboard:/data", "secrets:/run/secrets"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    depends_on: [dashboard]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
      - secrets:/run/secrets:ro
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    # Anyone on this machine may look, and nobody may log in, so there is no default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/tweetcat.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  alerts:
  dashboard:
  grafana:
  kafka:
  prometheus:
  secrets:
  trainer:
