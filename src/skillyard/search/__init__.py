"""Rank texts for a query: BM25, fused with embeddings when a model is at hand."""

from skillyard.search.document import Document
from skillyard.search.embedder import Embedder
from skillyard.search.index import SearchIndex
from skillyard.search.model import DEFAULT_MODEL, download_model, load_embedder

__all__ = ["DEFAULT_MODEL", "Document", "Embedder", "SearchIndex", "download_model", "load_embedder"]
