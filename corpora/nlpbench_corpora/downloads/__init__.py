"""Downloads of built-in corpora. Import this package lazily: it needs third-party libraries."""
