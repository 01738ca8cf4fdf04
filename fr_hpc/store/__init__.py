"""`LocalVectorDB`: documents cut into chunks, with vector, keyword and hybrid search."""
