"""Batch services, one for each kind of model back end."""

from misstep.grading.executors.batch.services.anthropic import AnthropicBatches
from misstep.grading.executors.batch.services.base import BatchService, Outcome, State
from misstep.grading.executors.batch.services.openai import OpenAIBatches
from misstep.models.backends.anthropic import AnthropicMessages
from misstep.models.backends.base import Backend

__all__ = ["BatchService", "OpenAIBatches", "Outcome", "State", "batch_service"]


def batch_service(backend: Backend, deadline: float) -> BatchService:
    kind = AnthropicBatches if isinstance(backend, AnthropicMessages) else OpenAIBatches
    return kind(backend.connection, backend.endpoint, deadline)
