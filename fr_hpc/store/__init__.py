"""`LocalVectorDB`: documents cut into chunks, with vector, keyword and hybrid search."""

from fr_hpc.store.database import LocalVectorDB
from fr_hpc.store.documents import Document, Hit

__all__ = ["Document", "Hit", "LocalVectorDB"]
