"""Why a claim is flagged: which of its words are at fault, and a sentence that says so."""
