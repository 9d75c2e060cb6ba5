# The base needs glibc and libstdc++, for the wheels with native code.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

# Installations render with these two. Both are static programs, from conda-forge.
FROM ${PYTHON_IMAGE} AS programs
WORKDIR /src
COPY requirements-dev.txt discovery_controller/testing/conda.py ./
RUN python -m venv installer \
    && installer/bin/pip install --no-cache-dir --constraint requirements-dev.txt py-rattler \
    && installer/bin/python conda.py /src/cache kubernetes-helm=4.2.0 /opt/helm kustomize=5.8.1 /opt/kustomize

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
COPY --from=programs /opt/helm/bin/helm /opt/kustomize/bin/kustomize /usr/local/bin/
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["discovery-controller"]
CMD ["run"]
