"""Manifests, importers, audits and splits."""
