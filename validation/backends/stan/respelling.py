"""Parts of Stan that stanli lacks, spelled in Stan that it has."""

from itertools import pairwise

from validation.backends.stan.tokens import OURS, Token, tokens_of

ADD_JACOBIAN = f"{OURS}jacobian_lp"

_ADDING = (
    f"void {ADD_JACOBIAN}(real x) {{ target += x; }} real {OURS}total(real x) {{ return x; }}"
    + "".join(
        f"real {OURS}total({kind} x) {{ return sum(x); }}"
        for kind in ("vector", "row_vector", "matrix", "array[] real")
    )
)
_FORWARD = f"""real {OURS}hmm_marginal(matrix logs, matrix moves, vector first) {{
    vector[rows(logs)] ahead = log(first) + col(logs, 1);
    for (t in 2:cols(logs)) {{
        vector[rows(logs)] behind = ahead;
        for (k in 1:rows(logs)) ahead[k] = log_sum_exp(behind + log(col(moves, k))) + logs[k, t];
    }}
    return log_sum_exp(ahead);
}}"""


def respelled(tokens: list[Token]) -> list[Token]:
    """With the same density, and every token at the line that it had."""
    texts, added = [token.text for token in tokens], ""
    uses = [i for i, text in enumerate(texts) if text == "jacobian"]
    if uses and all(texts[i + 1] == "+=" for i in uses):  # a variable may have that name
        for i in uses:
            texts[i : i + 2] = ADD_JACOBIAN, f"({OURS}total("
            texts[texts.index(";", i)] = "));"
        returned = ("real", "vector", "row_vector", "matrix", "void")
        own = {b for a, b in pairwise(texts) if a in returned and b.endswith("_jacobian")}
        texts, added = [f"{text}_lp" if text in own else text for text in texts], _ADDING
    if "hmm_marginal" in texts:
        texts = [OURS + text if text == "hmm_marginal" else text for text in texts]
        added += _FORWARD
    if not added:
        return tokens
    if texts[0] == "functions":
        texts[1] = f"{{ {added}"
    else:
        texts[0] = f"functions {{ {added} }} {texts[0]}"
    pieces = zip(texts, tokens, strict=True)
    return [Token(new.text, old.line) for text, old in pieces for new in tokens_of(text, ())]
