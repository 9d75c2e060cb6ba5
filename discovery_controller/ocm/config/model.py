"""The loaded configuration, and the questions that repository access asks of it."""

from dataclasses import dataclass, field
from functools import cached_property

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.ocm.config.credentials import (
    Consumer,
    RegistryCredentials,
    best_credentials,
)
from discovery_controller.ocm.config.docker import DockerConfig
from discovery_controller.ocm.config.http import HttpConfig
from discovery_controller.ocm.config.resolvers import Resolvers
from discovery_controller.ocm.config.signing import SigningConfig
from discovery_controller.ocm.repository_spec import OciSpec, RepositorySpec


@dataclass(frozen=True, eq=False, repr=False)
class OcmConfig:
    """Made by `parse_config`. `OcmConfig()` has no credentials, resolvers or settings."""

    consumers: tuple[Consumer, ...] = ()
    docker_configs: tuple[DockerConfig, ...] = ()
    resolvers: Resolvers = field(default_factory=Resolvers)
    http: HttpConfig = field(default_factory=HttpConfig)
    signing: SigningConfig = field(default_factory=SigningConfig)
    chart_consumers: tuple[Consumer, ...] = ()
    """Those for Helm repositories that are no registries."""
    digest: bytes = b""
    """Of the sources, credentials included."""

    async def find_credentials(self, spec: OciSpec) -> RegistryCredentials | None:
        """Return the account for a registry. A credential helper that fails raises `ConfigError`.

        Only a Docker config read from a local file has helpers; without one this never waits.
        """
        if credentials := best_credentials(self.consumers, spec):
            return credentials
        for docker in reversed(self.docker_configs):
            if docker.may_run_helper(spec):
                credentials = await self._helper_thread.run("", docker.helper_credentials, spec)
            if credentials := credentials or docker.stored_credentials(spec):
                return credentials
        return None

    def repositories_for(
        self, base: RepositorySpec, name: str, version: str | None
    ) -> list[RepositorySpec]:
        """Return the repositories to try, in order; with no version, those to list together.

        Only "not found" moves on to the next one. The list is never empty.
        """
        return self.resolvers.repositories_for(base, name, version)

    @cached_property
    def _helper_thread(self) -> ThreadRunner:
        # One call at a time, so that a walk prompts for a keychain's password only once.
        return ThreadRunner("credential-helper", 1)

    @cached_property
    def resolver_fingerprint(self) -> str:
        """A hash of the resolver rules alone: rotating a credential leaves it as it is."""
        return self.resolvers.fingerprint()
