from beartype import beartype
from jaxtyping import jaxtyped

checked = jaxtyped(typechecker=beartype)
