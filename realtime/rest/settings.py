"""Limits on the REST routes."""

from pydantic import BaseModel, Field


class RestSettings(BaseModel):
    max_upload_mb: float = Field(25, gt=0, description="The largest REST request body, in MiB.")
    max_audio_s: float = Field(
        900, gt=0, description="The longest recording that REST transcribes, in seconds."
    )
    max_rest_requests: int = Field(
        4, ge=0, description="Speech and transcription requests served at once; more get a 429."
    )
    rest_timeout_s: float = Field(
        120, gt=0, description="How long a REST client may take to upload, or leave a reply unread."
    )
