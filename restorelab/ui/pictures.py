"""Small captioned images, each of which opens in the viewer. The client side is pictures.js."""

import html
from collections.abc import Mapping, Sequence

from starlette.responses import Response

from restorelab.photo import Photo, write_photo
from restorelab.ui.jobs import Updates
from restorelab.ui.resources import Resource, TempDirectory
from restorelab.ui.viewing.layers import to_display_photo
from restorelab.ui.widgets import ChannelMessage, create_channel, create_widget


class Picture(Resource):
    """A PNG file, which the viewer loads as a single tile. A lossy format would remove noise."""

    def __init__(self, photo: Photo, caption: str) -> None:
        super().__init__()
        self._directory = TempDirectory()
        self._path = self._directory.path / "picture.png"
        write_photo(to_display_photo(photo), self._path)
        self._size = photo.size
        self._caption = caption

    def to_descriptor(self) -> dict[str, object]:
        """Return the picture as a layer for viewer.js."""
        sizes = {"height": self._size[0], "width": self._size[1], "tileSize": max(self._size)}
        return {"url": self, "label": self._caption, "maxLevel": 0, **sizes}

    def get_response(self, name: str) -> Response:
        # A FileResponse would open the file later, when this picture may have been deleted.
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(self._path.read_bytes(), headers=headers, media_type="image/png")


class PictureGroup:
    """Pictures that are updated together."""

    def __init__(
        self, elem_id: str, alt_texts: Mapping[str, str], linked_ids: Sequence[str] = ()
    ) -> None:
        """Create a figure for each key of `alt_texts`.

        The viewer offers the pictures of the groups `linked_ids`, which must have one size and
        distinct keys. By default it offers this group's.
        """
        figures = "".join(
            f'<figure data-key="{key}" hidden><figcaption></figcaption>'
            f'<button aria-label="Enlarge: {html.escape(text)}"><img alt="{html.escape(text)}">'
            "</button></figure>"
            for key, text in alt_texts.items()
        )
        linked = " ".join(linked_ids or [elem_id])
        markup = f'<div id="{elem_id}" class="pictures" data-linked-ids="{linked}">{figures}</div>'
        create_widget("mountPictures", markup)
        self.channel = create_channel(elem_id)

    def render(self, pictures: Mapping[str, Picture]) -> Updates:
        """Show `pictures`, by key, and hide the group's other figures."""
        descriptors = {key: picture.to_descriptor() for key, picture in pictures.items()}
        return {self.channel: ChannelMessage(descriptors)}
