# A whole fleet on one host. See docs/deployment.md.
name: tfleet

x-tfleet: &tfleet
  image: ${TFLEET_IMAGE:-tfleet}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: aws.env
      required: false
  depends_on:
    rabbitmq: {condition: service_healthy}
    redis: {condition: service_healthy}

x-environment: &environment
  TFLEET_BROKER_URL_FILE: /run/secrets/broker-url
  TFLEET_REDIS_URL_FILE: /run/secrets/redis-url

services:
  dispatcher:
    <<: *tfleet
    # Only here, since two builds of one tag race. The workers use the same image.
    build:
      context: ../..
      dockerfile: deploy/image/Dockerfile
    command: [dispatcher]
    environment:
      <<: *environment
      TFLEET_HTTP_LISTEN: 0.0.0.0:8640
    ports: ["127.0.0.1:8640:8640"]
    # The folder and not the file, which an editor replaces: the old one would stay mounted.
    volumes: ["./config:/etc/tfleet:ro", "dispatcher:/var/lib/tfleet"]
    secrets:
      - {source: dispatcher-broker-url, target: broker-url}
      - redis-url
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8640/readyz"]
      interval: 10s

  worker:
    <<: *tfleet
    # The dispatcher's image has been built or pulled by then.
    pull_policy: never
    command: [worker]
    environment:
      <<: *environment
      TFLEET_WORKER_LISTEN: 0.0.0.0:8641
      TFLEET_WORKER_API_ADDRESS: dispatcher:8640
    volumes: ["./config:/etc/tfleet:ro", "worker:/var/lib/tfleet"]
    secrets:
      - {source: worker-broker-url, target: broker-url}
      - redis-url
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8641/readyz"]
      interval: 10s
      start_period: 2m
    # worker.drain, then terraform.interrupt_grace, then time to save the state.
    stop_grace_period: 150s
    deploy:
      replicas: ${TFLEET_WORKERS:-2}

  rabbitmq:
    image: rabbitmq:4.2
    # Its data is filed under the host's name.
    hostname: rabbitmq
    restart: unless-stopped
    ports: ["127.0.0.1:5672:5672"]
    volumes:
      - ./rabbitmq.conf:/etc/rabbitmq/conf.d/20-tfleet.conf:ro
      - rabbitmq:/var/lib/rabbitmq
    secrets: [definitions.json]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 1m

  redis:
    image: redis:8
    command: [redis-server, /etc/redis/redis.conf, --aclfile, /run/secrets/users.acl]
    restart: unless-stopped
    volumes:
      - ../redis/redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    secrets: [users.acl, redis-url]
    healthcheck:
      test: [CMD-SHELL, 'redis-cli --no-auth-warning -u "$$(cat /run/secrets/redis-url)" ping | grep -q PONG']
      interval: 5s

volumes:
  dispatcher:
  rabbitmq:
  redis:
  worker:

# ./make-secrets writes these.
secrets:
  definitions.json: {file: secrets/definitions.json}
  dispatcher-broker-url: {file: secrets/tfleet-dispatcher.url}
  redis-url: {file: secrets/redis.url}
  users.acl: {file: secrets/users.acl}
  worker-broker-url: {file: secrets/tfleet-worker.url}
