# One master and two workers. See docs/install.md.
x-hearth: &hearth
  build: {context: .., dockerfile: packaging/Dockerfile}
  restart: unless-stopped
  environment:
    _SPARK_AUTH_SECRET: ${HEARTH_SECRET:?set it to a long random text}

services:
  master:
    <<: *hearth
    command: [master, --host, master, --bind, 0.0.0.0]
    ports: ["127.0.0.1:7077:7077", "127.0.0.1:8080:8080"]
    volumes: ["master:/var/lib/hearth"]
  worker:
    <<: *hearth
    command: [worker, "spark://master:7077", --cores, "2", --memory, 4g]
    deploy: {replicas: 2}

volumes:
  master: {}
