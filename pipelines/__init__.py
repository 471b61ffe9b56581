"""Dagster definitions, jobs, schedules and sensors for a workspace."""

from evalake.pipelines.workspace import definitions as definitions
