"""Reading the Prometheus text format."""

from prometheus_client.parser import text_string_to_metric_families


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def matching(self, name, /, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def total(self, name, /, **labels):
        """The sum of the series called `name` that have these labels; 0 if none has them.

        A name without any series is an error, so that a typo cannot pass for a zero.
        """
        assert self.matching(name), f"no metric is called {name}"
        return sum(sample.value for sample in self.matching(name, **labels))

    def writes(self):
        """Requests that the process sent to the API server to change something."""
        methods = ("POST", "PUT", "PATCH", "DELETE")
        return sum(self.total("rest_client_requests_total", method=method) for method in methods)
