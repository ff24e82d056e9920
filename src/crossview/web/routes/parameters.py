"""Parameters that several routes take."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from crossview.gallery.gallery import Gallery
from crossview.web.jobs import Jobs


async def _gallery(request: Request) -> Gallery:
    return request.app.state.gallery


async def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs


class Body(BaseModel):
    """A JSON body. A misspelt field is refused, since ignoring it could make another change than was meant."""

    model_config = ConfigDict(extra="forbid")


TheGallery = Annotated[Gallery, Depends(_gallery)]
TheJobs = Annotated[Jobs, Depends(_jobs)]
Id = Annotated[int, Field(ge=1, lt=2**63)]
ImageId = Annotated[int, Path(ge=1, lt=2**63)]
Offset = Annotated[int, Query(ge=0, lt=2**63)]
Limit = Annotated[int, Query(ge=1, le=5000)]
