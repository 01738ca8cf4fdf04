"""`LocalVectorDB`: documents cut into chunks, with vector, keyword and hybrid search."""

from typing import TYPE_CHECKING, Any

from fr_hpc.store.documents import Document, Hit

if TYPE_CHECKING:
    from fr_hpc.store.database import LocalVectorDB
else:

    def __getattr__(name: str) -> Any:
        """Imported on first use, so that commands which search nothing don't wait for numpy."""
        if name != "LocalVectorDB":
            raise AttributeError(f"module 'fr_hpc.store' has no attribute '{name}'")
        from fr_hpc.store.database import LocalVectorDB

        return LocalVectorDB


__all__ = ["Document", "Hit", "LocalVectorDB"]
