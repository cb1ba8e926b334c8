"""Reads /metrics."""

import re


class Scrape:
    def __init__(self, client):
        reply = client.get("/metrics")
        assert reply.status == 200, reply.body
        self.text = reply.body.decode()
        self.samples = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\S*) (\S+)$", self.text, re.MULTILINE)
        ]

    def values(self, name, **labels):
        return [
            value
            for each, its_labels, value in self.samples
            if each == f"ampoule_{name}" and labels.items() <= its_labels.items()
        ]

    def __call__(self, name, **labels):
        """The one sample that has those labels."""
        (value,) = self.values(name, **labels)
        return value

    def label_values(self, label):
        return {labels[label] for _, labels, _ in self.samples if label in labels}
