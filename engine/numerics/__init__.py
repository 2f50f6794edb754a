"""Array types, linear algebra, random streams and JIT compilation, exact on every CPU."""
