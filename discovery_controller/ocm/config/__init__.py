"""`.ocmconfig` and Docker config: credentials, resolvers and HTTP settings."""

from discovery_controller.ocm.config.credentials import RegistryCredentials
from discovery_controller.ocm.config.http import HttpSettings
from discovery_controller.ocm.config.loading import ConfigSource, load_user_config, parse_config
from discovery_controller.ocm.config.model import OcmConfig

__all__ = [
    "ConfigSource",
    "HttpSettings",
    "OcmConfig",
    "RegistryCredentials",
    "load_user_config",
    "parse_config",
]
