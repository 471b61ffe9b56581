"""Production traces, from Langfuse or OpenTelemetry, become draft cases or transcripts."""
