FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/tweetcat \
    && /opt/tweetcat/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/tweetcat /opt/tweetcat
RUN useradd --uid 10001 --create-home tweetcat \
    && install -d -o tweetcat -g tweetcat /data /run/secrets /var/cache/tweetcat
ENV PATH=/opt/tweetcat/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/tweetcat \
    PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data

# One run of the demo compiles the kernels, so that no container has to when it starts.
RUN tweetcat demo --home /tmp/warm-up && rm -rf /tmp/warm-up

ENTRYPOINT ["tweetcat"]
CMD ["--help"]
