"""The client of OCI registries: connections and their guards, authentication, pacing, retries."""
