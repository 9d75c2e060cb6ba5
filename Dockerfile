# glibc, because the dependencies with native code ship manylinux wheels.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
RUN python -m venv --without-pip /opt/venv
# The dependencies change less often than the code, so they get a layer of their own.
COPY requirements.txt ./
RUN pip --python /opt/venv/bin/python install --no-cache-dir --no-deps --only-binary=:all: --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY discovery_controller discovery_controller
COPY reconcilers reconcilers
RUN pip wheel --no-cache-dir --no-deps --wheel-dir dist . \
    && pip --python /opt/venv/bin/python install --no-cache-dir --no-deps dist/*.whl

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["discovery-controller"]
CMD ["run"]
