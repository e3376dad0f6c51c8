"""How each probabilistic language spells a model's statements."""

from typing import NamedTuple


class Language(NamedTuple):
    """Both give Gamma a shape and a rate, and Normal a mean and a standard deviation."""

    imports: str
    fitting: list[str]
    context: str  # in which the statements must stand, if any
    factors: str
    observed: str
    potential: str  # adds a term to the log-likelihood
    zero_inflated: str  # its arguments

    def drawn(self, name: str, kind: str, arguments: str, shape: str) -> str:
        return self.factors.format(name=name, kind=kind, arguments=arguments, shape=shape)


PYMC = Language(
    "import pymc as pm",
    ["trace = pm.sample(model=model(users, items, values))"],
    "pm.Model()",
    'pm.{kind}("{name}", {arguments}, shape=({shape}))',
    'pm.{kind}("values", {arguments}, observed=values)',
    'pm.Potential("{name}", {term})',
    "psi={exposed:.6g}, mu=mean",
)
NUMPYRO = Language(
    "import numpyro\nimport numpyro.distributions as dist",
    [
        "import jax",
        "mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=1000, num_samples=1000)",
        "mcmc.run(jax.random.key(0), users, items, values)",
    ],
    "",
    'numpyro.sample(\n    "{name}", dist.{kind}({arguments}).expand([{shape}]).to_event()\n)',
    'numpyro.sample("values", dist.{kind}({arguments}).to_event(), obs=values)',
    'numpyro.factor("{name}", {term})',
    "gate=1 - {exposed:.6g}, rate=mean",
)
