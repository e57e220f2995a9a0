# MongoDB, Kafka and the bridge on one machine, without authentication, for trying things out.
# From the host: mongodb://127.0.0.1:27017/?directConnection=true, 127.0.0.1:9092 and http://127.0.0.1:8383.

services:
  mongodb:
    image: mongo:8.0
    command: [--replSet, rs, --bind_ip_all]
    ports: ["127.0.0.1:${MONGO_PORT:-27017}:27017"]
    volumes: ["mongodb:/data/db"]
    healthcheck:
      # The first check turns the server into a replica set, which change streams need.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          if (!db.hello().setName) rs.initiate({_id: "rs", members: [{_id: 0, host: "mongodb:27017"}]});
          quit(db.hello().isWritablePrimary ? 0 : 1)
      interval: 5s
      start_period: 60s

  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      start_period: 60s

  tailrace:
    build: .
    restart: unless-stopped
    stop_grace_period: 45s
    depends_on:
      mongodb: {condition: service_healthy}
      kafka: {condition: service_healthy}
    ports: ["127.0.0.1:${HTTP_PORT:-8383}:8383"]
    environment:
      TAILRACE_NAME: shop
      TAILRACE_WATCH: shop.*
      TAILRACE_MONGO_URI: mongodb://mongodb:27017/?replicaSet=rs
      TAILRACE_KAFKA_BROKERS: kafka:19092
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8383/readyz"]
      interval: 5s
      start_period: 30s

volumes:
  mongodb:
  kafka:
