"""The OCM exception tree. Messages reach statuses and events, so none may hold a credential."""


class OcmError(Exception):
    """Anything that goes wrong with OCM documents or the repositories that hold them."""


class DescriptorError(OcmError):
    """A component descriptor is malformed or past a limit."""


class DigestError(OcmError):
    """A digest names a hash or normalisation algorithm that is not supported."""


class VerificationError(OcmError):
    """A signature is absent, does not match, or cannot be checked."""


class RepositorySpecError(OcmError):
    """A repository spec, or a reference that holds one, is malformed."""


class ConfigError(OcmError):
    """An `.ocmconfig` or Docker config is malformed, unreadable or not allowed."""
