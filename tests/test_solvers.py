"""CG, BiCGStab, GMRES and LSQR, in one process."""

import dask.array as da
import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import dsparse as ds
from dsparse.kernels.devices import device_of, move, namespace
from dsparse.linalg import ConvergenceError, calling, system

from .helpers import assert_eq, each_format, host, random_dense

each_solver = pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
each_linear_solver = pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres", "lsqr"])
POISSON = ds.local.gallery.poisson((6, 7)).toarray()
B = np.cos(np.arange(42.0))


@pytest.fixture(params=[1, 7], ids=["test-each-step", "test-in-batches"])
def batches(request, monkeypatch):
    monkeypatch.setitem(system.MOST_UNTESTED, "cpu", request.param)


def problem(name, dtype="f8"):
    """A well-conditioned matrix of the kind that the solver needs, and a right-hand side."""
    skew = 0.3 * (np.eye(42, k=1) - np.eye(42, k=-1))
    is_complex = np.dtype(dtype).kind == "c"
    dense = POISSON + (1j * skew if is_complex else 0) + (0 if name == "cg" else skew)
    dense = dense + np.diag(np.arange(42.0)) * (1 + 1j * (is_complex and name != "cg"))
    if is_complex:
        return dense.astype(dtype), (B + 1j * B[::-1]).astype(dtype)
    return dense.real.astype(dtype), B.astype(dtype)


def residual(dense, solution, b):
    return np.linalg.norm(b - dense @ host(solution.x).astype("c16"))


@each_solver
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_the_true_residual_meets_the_tolerance(way, batches, name, dtype):
    (dense, b), rtol = problem(name, dtype), 1e-5 if dtype in ("f4", "c8") else 1e-12
    s = getattr(ds.linalg, name)(way.asarray(dense), b, rtol=rtol)
    assert (s.converged, s.x.dtype, len(s.residuals)) == (True, dtype, s.iterations + 1)
    assert isinstance(s.x, da.Array) if way.npartitions else device_of(s.x) == way.device
    assert residual(dense, s, b) <= 1.05 * rtol * np.linalg.norm(b)
    assert s.residuals[0] == pytest.approx(np.linalg.norm(b))
    assert s.residuals[-1] <= rtol * s.residuals[0] < s.residuals[-2]


@each_linear_solver
def test_a_rank_may_hold_several_prepared_partitions(device, name):
    dense, b = problem(name)
    A = ds.asarray(dense, npartitions=3, device=device).prepare()
    assert residual(dense, getattr(ds.linalg, name)(A, b), b) < 1e-3


def test_small_partitions_are_joined_unless_they_are_prepared():
    A = ds.asarray(POISSON, npartitions=3)
    assert [calling.prepared(own).npartitions for own in (A, A.prepare())] == [1, 3]


@each_solver
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_it_takes_as_many_iterations_as_scipy(device, batches, name, dtype):
    (dense, b), calls = problem(name, dtype), []
    options = {"callback_type": "pr_norm"} if name == "gmres" else {}
    getattr(scipy.sparse.linalg, name)(dense, b, rtol=1e-9, callback=calls.append, **options)
    s = getattr(ds.linalg, name)(ds.local.asarray(dense, device=device), b, rtol=1e-9)
    assert abs(s.iterations - len(calls)) <= 1


@each_solver
@pytest.mark.parametrize("M", ["jacobi", "block_jacobi", "matrix"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_preconditioner_saves_iterations(way, name, M, transposed):
    (dense, b), solve = problem(name, "c16"), getattr(ds.linalg, name)
    A = way.asarray(dense.T, blocksize=4).T if transposed else way.asarray(dense, blocksize=4)
    M = way.asarray(np.linalg.inv(dense.round())) if M == "matrix" else M
    s = solve(A, b, rtol=1e-10, M=M)
    assert residual(dense, s, b) < 1e-9
    assert s.iterations < 0.7 * solve(A, b, rtol=1e-10).iterations


@pytest.mark.parametrize("transposed", [False, True])
def test_block_jacobi_inverts_a_block_diagonal_matrix(way, transposed):
    blocks = [random_dense((side, side), seed=side) + 9 * np.eye(side) for side in (3, 3, 3, 2)]
    A = way.asarray(scipy.linalg.block_diag(*blocks), blocksize=3)
    assert ds.linalg.gmres(A.T if transposed else A, B[:11], M="block_jacobi").iterations == 1


@each_linear_solver
def test_an_exact_answer_between_two_tests_is_no_breakdown(way, batches, name):
    s = getattr(ds.linalg, name)(way.asarray(2 * np.eye(4, dtype=int)), [2, 2, 2, 2])
    assert s.iterations == 1
    assert_eq(s.x, np.ones(4))


def test_a_singular_but_consistent_system_is_left_alone_once_solved(way, batches):
    laplacian = np.array([[1.0, -1, 0], [-1, 2, -1], [0, -1, 1]]) / 3
    s = ds.linalg.cg(way.asarray(laplacian), laplacian @ [0.3, 0.1, -0.4])
    np.testing.assert_allclose(host(s.x), [0.3, 0.1, -0.4])


@each_linear_solver
def test_a_start_is_used_and_never_changed(way, name):
    (dense, b), solve = problem(name), getattr(ds.linalg, name)
    A, exact = way.asarray(dense), np.linalg.solve(dense, b)
    assert solve(A, b, x0=exact).iterations == 0
    x0, column = move(np.ones(42), way.device), move(b.copy(), way.device)[:, None]
    np.testing.assert_allclose(host(solve(A, column, x0=x0).x), exact, atol=1e-3)
    assert_eq(x0, np.ones(42))
    assert_eq(column[:, 0], b)


@each_linear_solver
@pytest.mark.parametrize("size", [0, 42])
def test_a_zero_right_hand_side_gives_zero(way, name, size):
    s = getattr(ds.linalg, name)(way.asarray(POISSON[:size, :size]), np.zeros(size))
    assert (s.converged, s.iterations) == (True, 0)
    assert_eq(s.x, np.zeros(size))


@each_linear_solver
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-200)])
def test_the_scale_of_b_does_not_matter(device, name, dtype, scale):
    dense, b = problem(name, dtype)
    s = getattr(ds.linalg, name)(ds.local.asarray(dense, device=device), b * scale)
    np.testing.assert_allclose(host(s.x) / scale, np.linalg.solve(dense, b), atol=1e-3)


@each_linear_solver
def test_running_out_of_iterations_raises_with_the_last_iterate(way, batches, name):
    (dense, b), solve = problem(name), getattr(ds.linalg, name)
    options = {"lsqr": {"iter_lim": 6}, "gmres": {"maxiter": 2, "restart": 3}}
    arguments, options = (way.asarray(dense), b), options.get(name, {"maxiter": 6})
    with pytest.raises(ConvergenceError, match=r"after 6 iterations.*came .*check=False") as caught:
        solve(*arguments, **options)
    for s in caught.value.solution, solve(*arguments, check=False, **options):
        assert (s.converged, s.iterations) == (False, 6)
        assert s.residuals[-1] == pytest.approx(residual(dense, s, b))


@each_solver
def test_a_tolerance_below_rounding_is_never_called_met(device, batches, name):
    dense, b = problem(name, "f4")
    with pytest.raises(ConvergenceError, match="no longer falls"):
        getattr(ds.linalg, name)(
            ds.local.asarray(dense, device=device), b, rtol=1e-12, maxiter=9999
        )


@pytest.mark.parametrize(
    ("name", "dense", "cause"),
    [
        ("cg", np.diag([1.0, -1]), "A is singular, indefinite"),
        ("cg", np.diag(np.arange(40.0) - 9.5), "A is singular, indefinite"),
        ("bicgstab", np.array([[0.0, 1], [-1, 0]]), "a divisor is zero"),
        ("gmres", np.zeros((2, 2)), "singular"),
        *((name, np.diag([1, np.nan]), "NaN") for name in ("cg", "bicgstab", "gmres", "lsqr")),
    ],
)
def test_breakdown_and_nan_raise_with_the_cause(way, batches, name, dense, cause):
    with pytest.raises(ConvergenceError, match=cause):
        getattr(ds.linalg, name)(way.asarray(dense), np.ones(len(dense)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_cg_on_a_stencil_large_enough_to_be_packed(way, dtype):
    matrix = ds.local.gallery.poisson((19, 20, 21)).to_scipy()
    b = (np.cos(np.arange(matrix.shape[0])) * (1j if dtype == "c16" else 1)).astype(dtype)
    s, steps = ds.linalg.cg(way.asarray(matrix, dtype=dtype), b, rtol=1e-4), []
    scipy.sparse.linalg.cg(matrix, b, rtol=1e-4, callback=steps.append)
    assert abs(s.iterations - len(steps)) <= 1
    assert residual(matrix, s, b) <= 1.05e-4 * np.linalg.norm(b)


def test_cg_takes_a_negative_definite_matrix(device):
    s = ds.linalg.cg(ds.local.asarray(-POISSON, device=device), B, M="jacobi")
    assert residual(-POISSON, s, B) < 1e-4


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"b": B[1:]}, ValueError, r"b must have the shape \(42,\)"),
        ({"b": B, "x0": B[1:]}, ValueError, "x0 must have"),
        ({"b": B * np.nan}, ValueError, "b holds NaN"),
        ({"b": None}, TypeError, "b must be a vector"),
        ({"b": B, "rtol": -1}, ValueError, "rtol must be"),
        ({"b": B, "maxiter": 1.5}, TypeError, "maxiter must be an integer"),
        ({"b": B, "M": "ilu"}, ValueError, "jacobi"),
        ({"b": B, "M": np.eye(42)}, TypeError, "M must be"),
        ({"b": B, "M": "block_jacobi"}, ValueError, r"use A.tobsr"),
        ({"b": B, "transport": "mpi"}, ValueError, "transport"),
    ],
)
def test_bad_arguments_are_named(way, arguments, error, message):
    with pytest.raises(error, match=message):
        ds.linalg.cg(way.asarray(POISSON), **arguments)


def test_a_matrix_that_does_not_suit_is_named(way):
    with pytest.raises(ValueError, match=r"square matrix, not one of shape \(5, 42\)"):
        ds.linalg.gmres(way.asarray(POISSON[:5]), B[:5])
    with pytest.raises(TypeError, match=r"use ds\.asarray"):
        ds.linalg.cg(scipy.sparse.csr_array(POISSON), B)
    holed = POISSON * (np.arange(42) != 31)
    with pytest.raises(ValueError, match="zero at row 31"):
        ds.linalg.gmres(way.asarray(holed), B, M="jacobi")
    with pytest.raises(ValueError, match="singular block at row 30"):
        ds.linalg.gmres(way.asarray(holed, blocksize=3), B, M="block_jacobi")


@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("options", [{}, {"damp": 2.0}, {"damp": 2.0, "x0": 1}, {"atol": 1e-2}])
def test_lsqr_stops_where_scipy_does(way, batches, shape, dtype, options):
    dense, b = random_dense(shape, dtype, 0.6), B[: shape[0]].astype(dtype)
    options = options | ({"x0": np.ones(shape[1], dtype)} if "x0" in options else {})
    x, stop, iterations, _, norm, *_ = scipy.sparse.linalg.lsqr(dense, b, **options)
    s = ds.linalg.lsqr(way.asarray(dense), b, **options)
    assert (s.iterations, "least-squares" in s.reason) == (iterations, stop == 2)
    np.testing.assert_allclose(host(s.x), x, atol=1e-6)
    assert s.residuals[-1] == pytest.approx(norm, abs=1e-5)


def test_lsqr_reports_a_condition_past_its_limit(device):
    A = ds.local.asarray(np.diag(np.logspace(0, -6, 8)), device=device)
    with pytest.raises(ConvergenceError, match="the condition of A"):
        ds.linalg.lsqr(A, np.ones(8), conlim=1e3, iter_lim=99)


@pytest.mark.parametrize(
    ("file", "name", "options"),
    [
        ("bcsstk14", "cg", {"M": "jacobi"}),
        ("bcsstk16", "cg", {"M": "block_jacobi"}),
        ("ani4", "cg", {}),
        ("cage11", "bicgstab", {}),
        ("cage11", "gmres", {}),
        ("mhd1280b", "cg", {"M": "jacobi"}),
        ("pyamg_helmholtz_2D", "bicgstab", {"M": "jacobi"}),
        ("pyamg_helmholtz_2D", "gmres", {"restart": 60}),
    ],
)
def test_real_systems(matrices, device, file, name, options):
    S = scipy.io.mmread(matrices / "real" / f"{file}.mtx.gz", spmatrix=False).tocsr()
    A = ds.asarray(S, npartitions=2, blocksize=3 if "bcsstk" in file else 1, device=device)
    b = S @ np.cos(np.arange(S.shape[1]))
    s = getattr(ds.linalg, name)(A, b, rtol=1e-9, **options)
    assert residual(S, s, b) <= 1.001e-9 * np.linalg.norm(b)


def test_a_real_least_squares_problem(matrices, device):
    S = scipy.io.mmread(matrices / "real" / "illc1850.mtx.gz", spmatrix=False).tocsr()
    b, options = np.cos(np.arange(S.shape[0])), {"atol": 1e-11, "btol": 1e-11, "iter_lim": 9999}
    expected = scipy.sparse.linalg.lsqr(S, b, **options)[0]
    s = ds.linalg.lsqr(ds.asarray(S, npartitions=2, device=device), b, **options)
    assert np.linalg.norm(host(s.x) - expected) < 1e-6 * np.linalg.norm(expected)


@each_format
@pytest.mark.parametrize("shape", [(23, 17), (9, 30)])
def test_every_diagonal(way, form, shape):
    dense = random_dense(shape, "f2", 0.7)
    A = way.asarray(dense, **form)
    for k in (-40, -8, -1, 0, 3, 16, 17, 40):
        assert_eq(A.diagonal(k), dense.diagonal(k))


def test_scipys_own_solvers_take_the_operator(way):
    dense, b = problem("gmres", "c16")
    operator = ds.linalg.aslinearoperator(way.asarray(dense), device="cpu")
    assert_eq(operator.H @ np.eye(42, 2), dense.conj().T[:, :2])
    x, failed = scipy.sparse.linalg.bicg(operator, b, rtol=1e-10)
    assert not failed
    np.testing.assert_allclose(dense @ x, b, atol=1e-8)


@pytest.mark.gpu
def test_cupys_own_solvers_take_the_operator():
    import cupyx.scipy.sparse.linalg

    operator = ds.linalg.aslinearoperator(ds.local.asarray(POISSON, device="cuda"))
    x, failed = cupyx.scipy.sparse.linalg.cg(operator, namespace("cuda").asarray(B))
    assert not failed
    np.testing.assert_allclose(POISSON @ host(x), B, atol=1e-4)


def test_a_long_solve_shows_its_progress_in_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("dsparse.linalg.calling._QUIET_S", 1e-9)
    A = ds.local.gallery.poisson((300, 300))
    ds.linalg.cg(A, np.ones(90_000), maxiter=20, check=False)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    ds.linalg.cg(A, np.ones(90_000), rtol=1e-12, check=False)
    assert "residual=" in capsys.readouterr().err
