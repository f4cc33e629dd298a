! Every routine of the Fortran interface, on common blocks, saved variables and the heap.
! A check that fails ends the job, and prints its line.
#define CHECK(condition) if (.not. (condition)) call fail(__LINE__)

module job
  implicit none
  include 'shmem.fh'
  integer :: me, pes, left, right
  integer :: sync(SHMEM_SYNC_SIZE) = SHMEM_SYNC_VALUE
contains
  subroutine fail(line)
    integer :: line
    print *, 'PE', me, 'failed at line', line
    call shmem_global_exit(1)
  end subroutine
end module

program calls
  use job
  implicit none
  integer :: shmem_my_pe, shmem_n_pes
  call shmem_init()
  me = shmem_my_pe()
  pes = shmem_n_pes()
  left = mod(me + pes - 1, pes)
  right = mod(me + 1, pes)
  call queries
  call transfers
  call atomics
  call waits
  call locks
  call moves
  call reductions
  call heap
  call shmem_finalize()
end program

subroutine queries
  use job, only: me, pes, right, fail
  implicit none
  include 'shmem.fh'
  integer :: my_pe, num_pes, major, minor
  character(len=SHMEM_MAX_NAME_LEN) :: name
  character(len=3) :: short(2)
  integer, save :: saved
  integer :: there
  pointer (address, there)
  call start_pes(0)
  CHECK(my_pe() == me .and. num_pes() == pes)
  call shmem_info_get_version(major, minor)
  CHECK(major == SHMEM_MAJOR_VERSION .and. minor == SHMEM_MINOR_VERSION)
  name = repeat('x', len(name))
  short = 'xxx'
  call shmem_info_get_name(name)
  call shmem_info_get_name(short(1))
  CHECK(name == SHMEM_VENDOR_STRING .and. short(1) == 'Far' .and. short(2) == 'xxx')
  CHECK(shmem_pe_accessible(right) .and. .not. shmem_pe_accessible(pes))
  CHECK(shmem_addr_accessible(saved, right) .and. .not. shmem_addr_accessible(major, right))
  saved = me
  call shmem_clear_cache_inv
  call shmem_set_cache_inv
  call shmem_set_cache_line_inv(saved)
  call shmem_udcflush
  call shmem_udcflush_line(saved)
  call shmem_barrier_all
  CHECK(shmem_ptr(saved, me) == loc(saved))
  address = shmem_ptr(saved, right)
  if (address /= 0) then
    CHECK(there == right)
  end if
end subroutine

! Each routine must move elements of its own size, and no more.
subroutine transfers
  use job
  implicit none
  integer(1) :: source(128), dest(128)
  common /arrays/ source, dest
  integer :: i
  source = bytes_of(me)

#define PUT(routine, size) dest = 0; call shmem_barrier_all; call routine(dest, source, 3, right); CHECK(came(left, size, 1, 1))
#define GET(routine, size) dest = 0; call routine(dest, source, 3, right); CHECK(came(right, size, 1, 1))
#define IPUT(routine, size) dest = 0; call shmem_barrier_all; call routine(dest, source, 2, 3, 3, right); CHECK(came(left, size, 2, 3))
#define IGET(routine, size) dest = 0; call routine(dest, source, 2, 3, 3, right); CHECK(came(right, size, 2, 3))
#define COPIES(put, put_nbi, get, get_nbi, size) PUT(put, size); PUT(put_nbi, size); GET(get, size); GET(get_nbi, size)
#define STRIDED(iput, iget, size) IPUT(iput, size); IGET(iget, size)
  PUT(shmem_put, 8)
  COPIES(shmem_putmem, shmem_putmem_nbi, shmem_getmem, shmem_getmem_nbi, 1)
  COPIES(shmem_put4, shmem_put4_nbi, shmem_get4, shmem_get4_nbi, 4)
  COPIES(shmem_put8, shmem_put8_nbi, shmem_get8, shmem_get8_nbi, 8)
  COPIES(shmem_put32, shmem_put32_nbi, shmem_get32, shmem_get32_nbi, 4)
  COPIES(shmem_put64, shmem_put64_nbi, shmem_get64, shmem_get64_nbi, 8)
  COPIES(shmem_put128, shmem_put128_nbi, shmem_get128, shmem_get128_nbi, 16)
  COPIES(shmem_character_put, shmem_character_put_nbi, shmem_character_get, shmem_character_get_nbi, 1)
  COPIES(shmem_integer_put, shmem_integer_put_nbi, shmem_integer_get, shmem_integer_get_nbi, 4)
  COPIES(shmem_logical_put, shmem_logical_put_nbi, shmem_logical_get, shmem_logical_get_nbi, 4)
  COPIES(shmem_real_put, shmem_real_put_nbi, shmem_real_get, shmem_real_get_nbi, 4)
  COPIES(shmem_double_put, shmem_double_put_nbi, shmem_double_get, shmem_double_get_nbi, 8)
  COPIES(shmem_complex_put, shmem_complex_put_nbi, shmem_complex_get, shmem_complex_get_nbi, 8)
  STRIDED(shmem_iput4, shmem_iget4, 4)
  STRIDED(shmem_iput8, shmem_iget8, 8)
  STRIDED(shmem_iput32, shmem_iget32, 4)
  STRIDED(shmem_iput64, shmem_iget64, 8)
  STRIDED(shmem_iput128, shmem_iget128, 16)
  STRIDED(shmem_integer_iput, shmem_integer_iget, 4)
  STRIDED(shmem_logical_iput, shmem_logical_iget, 4)
  STRIDED(shmem_real_iput, shmem_real_iget, 4)
  STRIDED(shmem_double_iput, shmem_double_iget, 8)
  STRIDED(shmem_complex_iput, shmem_complex_iget, 8)
contains
  function bytes_of(pe)
    integer :: pe
    integer(1) :: bytes_of(128)
    bytes_of = [(int(1 + mod(i + 17 * pe, 127), 1), i = 1, 128)]
  end function

  logical function came(pe, size, dst, sst)
    integer :: pe, size, dst, sst, k
    integer(1) :: expected(128), theirs(128)
    call shmem_barrier_all
    theirs = bytes_of(pe)
    expected = 0
    do k = 0, 2
      expected(k * dst * size + 1:(k * dst + 1) * size) = theirs(k * sst * size + 1:(k * sst + 1) * size)
    end do
    came = all(dest == expected)
  end function
end subroutine

subroutine atomics
  use job
  implicit none
  integer(8), parameter :: big = 2_8**40
  integer(4), save :: i4(2) = 0
  integer(8), save :: i8
  real(4), save :: r4
  real(8), save :: r8
  integer(4) :: shmem_swap, shmem_int4_swap, shmem_int4_fetch, shmem_int4_fadd, shmem_int4_finc, shmem_int4_cswap
  integer(8) :: shmem_int8_swap, shmem_int8_fetch, shmem_int8_fadd, shmem_int8_finc, shmem_int8_cswap
  real(4) :: shmem_real4_swap, shmem_real4_fetch
  real(8) :: shmem_real8_swap, shmem_real8_fetch
  call shmem_int4_set(i4, -5, right)
  call shmem_int8_set(i8, big, right)
  call shmem_real4_set(r4, 1.5, right)
  call shmem_real8_set(r8, 2.5d0, right)
  call shmem_fence
  call shmem_int4_add(i4, 3, right)
  call shmem_int4_inc(i4, right)
  call shmem_int8_add(i8, big, right)
  call shmem_int8_inc(i8, right)
  call shmem_quiet
  CHECK(shmem_int4_finc(i4, right) == -1)
  CHECK(shmem_int4_fadd(i4, 7, right) == 0)
  CHECK(shmem_int4_cswap(i4, 7, 8, right) == 7)
  CHECK(shmem_int4_swap(i4, 9, right) == 8)
  CHECK(shmem_swap(i4, -10, right) == 9)
  CHECK(shmem_int4_fetch(i4, right) == -10)
  CHECK(shmem_int8_finc(i8, right) == 2 * big + 1)
  CHECK(shmem_int8_fadd(i8, big, right) == 2 * big + 2)
  CHECK(shmem_int8_cswap(i8, 3 * big + 2, big, right) == 3 * big + 2)
  CHECK(shmem_int8_swap(i8, -big, right) == big)
  CHECK(shmem_int8_fetch(i8, right) == -big)
  CHECK(shmem_real4_swap(r4, 3.5, right) == 1.5)
  CHECK(shmem_real4_fetch(r4, right) == 3.5)
  CHECK(shmem_real8_swap(r8, 4.5d0, right) == 2.5d0)
  CHECK(shmem_real8_fetch(r8, right) == 4.5d0)
  call shmem_barrier(0, 0, pes, sync)
  CHECK(all(i4 == [-10, 0]))
end subroutine

subroutine waits
  use job
  implicit none
  integer(4), save :: i4(4) = 0
  integer(8), save :: i8(2) = 0
  integer :: i
  do i = 1, 4
    call shmem_int4_set(i4(i), -i, right)
  end do
  call shmem_int8_set(i8(1), 2_8**40, right)
  call shmem_int8_set(i8(2), 2_8**41, right)
  call shmem_wait(i4(1), 0)
  call shmem_int4_wait(i4(2), 0)
  call shmem_wait_until(i4(3), SHMEM_CMP_LT, 0)
  call shmem_int4_wait_until(i4(4), SHMEM_CMP_EQ, -4)
  call shmem_int8_wait(i8(1), 0_8)
  call shmem_int8_wait_until(i8(2), SHMEM_CMP_GT, 2_8**40)
  CHECK(all(i4 == [-1, -2, -3, -4]) .and. all(i8 == [2_8**40, 2_8**41]))
end subroutine

! The locks are neighbours, so one is not aligned to 8 bytes. The second has as many turns behind it
! as make its counters wrap round during the test.
subroutine locks
  use job
  implicit none
  integer, save :: lock(3) = [0, -5 * 65536 + 65531, 0], total = 0
  integer :: shmem_test_lock, i, seen
  do i = 1, 20
    call shmem_set_lock(lock(2))
    call shmem_integer_get(seen, total, 1, 0)
    call shmem_integer_put(total, seen + 1, 1, 0)
    call shmem_clear_lock(lock(2))
  end do
  if (me == 0) then
    CHECK(shmem_test_lock(lock(1)) == 0)
  end if
  call shmem_barrier_all
  CHECK(me /= 0 .or. total == 20 * pes)
  CHECK(shmem_test_lock(lock(1)) == 1)
  call shmem_barrier_all
  if (me == 0) call shmem_clear_lock(lock(1))
  call shmem_set_lock(lock(1))
  call shmem_clear_lock(lock(1))
  CHECK(lock(3) == 0)
end subroutine

subroutine moves
  use job
  implicit none
  integer(4), save :: s4(64), d4(64)
  integer(8), save :: s8(64), d8(64)
  integer :: i, pe
  s4 = [(100 * me + i, i = 1, 64)]
  s8 = s4

#define START(d) d = 0; call shmem_barrier_all
#define HOLDS(d, values) CHECK(all(d(:size(values)) == values) .and. all(d(size(values) + 1:) == 0))
#define BROADCAST(routine, d, s) START(d); call routine(d, s, 2, pes - 1, 0, 0, pes, sync); HOLDS(d, merge(0, 1, me == pes - 1) * (100 * (pes - 1) + (/1, 2/)))
#define COLLECT(routine, d, s, n, n_of_pe) START(d); call routine(d, s, n, 0, 0, pes, sync); HOLDS(d, (/((100 * pe + i, i = 1, n_of_pe), pe = 0, pes - 1)/))
#define MOVES(broadcast, collect, fcollect, d, s) BROADCAST(broadcast, d, s); COLLECT(collect, d, s, me + 1, pe + 1); COLLECT(fcollect, d, s, 2, 2)
#define ALLTOALL(routine, d, s) START(d); call routine(d, s, 1, 0, 0, pes, sync); HOLDS(d, (/(100 * pe + me + 1, pe = 0, pes - 1)/))
#define ALLTOALLS(routine, d, s) START(d); call routine(d, s, 2, 3, 1, 0, 0, pes, sync); HOLDS(d, (/(100 * pe + 3 * me + 1, 0, pe = 0, pes - 1)/))
  MOVES(shmem_broadcast4, shmem_collect4, shmem_fcollect4, d4, s4)
  MOVES(shmem_broadcast32, shmem_collect32, shmem_fcollect32, d4, s4)
  MOVES(shmem_broadcast8, shmem_collect8, shmem_fcollect8, d8, s8)
  MOVES(shmem_broadcast64, shmem_collect64, shmem_fcollect64, d8, s8)
  ALLTOALL(shmem_alltoall32, d4, s4)
  ALLTOALL(shmem_alltoall64, d8, s8)
  ALLTOALLS(shmem_alltoalls32, d4, s4)
  ALLTOALLS(shmem_alltoalls64, d8, s8)
end subroutine

subroutine reductions
  use job
  implicit none
  integer(4), save :: i4(3)
  integer(8), save :: i8(3)
  real(4), save :: r4(3)
  real(8), save :: r8(3)
  real(16), save :: r16(3), many(70000)
  complex(4), save :: c4(3)
  complex(8), save :: c8(3)
  real(16), save :: work(35001)
  integer :: i, each(pes)
  each = [(4 * i + 3, i = 0, pes - 1)]

#define REDUCE(routine, x, fold) x = each(me + 1); call shmem_barrier_all; call routine(x, x, 2, 0, 0, pes, work, sync); CHECK(all(x == (/fold(each), fold(each), each(me + 1)/)))
#define BITWISE(and, or, xor, x) REDUCE(and, x, iall); REDUCE(or, x, iany); REDUCE(xor, x, iparity)
#define ARITHMETIC(add, multiply, x) REDUCE(add, x, sum); REDUCE(multiply, x, product)
#define ORDERED(add, multiply, least, most, x) ARITHMETIC(add, multiply, x); REDUCE(least, x, minval); REDUCE(most, x, maxval)
  BITWISE(shmem_int4_and_to_all, shmem_int4_or_to_all, shmem_int4_xor_to_all, i4)
  BITWISE(shmem_int8_and_to_all, shmem_int8_or_to_all, shmem_int8_xor_to_all, i8)
  ORDERED(shmem_int4_sum_to_all, shmem_int4_prod_to_all, shmem_int4_min_to_all, shmem_int4_max_to_all, i4)
  ORDERED(shmem_int8_sum_to_all, shmem_int8_prod_to_all, shmem_int8_min_to_all, shmem_int8_max_to_all, i8)
  ORDERED(shmem_real4_sum_to_all, shmem_real4_prod_to_all, shmem_real4_min_to_all, shmem_real4_max_to_all, r4)
  ORDERED(shmem_real8_sum_to_all, shmem_real8_prod_to_all, shmem_real8_min_to_all, shmem_real8_max_to_all, r8)
  ORDERED(shmem_real16_sum_to_all, shmem_real16_prod_to_all, shmem_real16_min_to_all, shmem_real16_max_to_all, r16)
  ARITHMETIC(shmem_comp4_sum_to_all, shmem_comp4_prod_to_all, c4)
  ARITHMETIC(shmem_comp8_sum_to_all, shmem_comp8_prod_to_all, c8)

  ! These need all 113 bits, and several rounds. Only the even PEs take part.
  many = [(i + 2.0_16**(-90), i = 1, size(many))]
  if (mod(me, 2) == 0) then
    call shmem_real16_sum_to_all(many, many, size(many), 0, 1, (pes + 1) / 2, work, sync)
    CHECK(all(many == [(((pes + 1) / 2) * (i + 2.0_16**(-90)), i = 1, size(many))]))
  end if
end subroutine

subroutine heap
  use job
  implicit none
  integer :: a(*), b(*), c(*), code
  pointer (pa, a), (pb, b), (pc, c)
  call shpalloc(pa, 0, code, 0)
  CHECK(code == -1)
  call shpalloc(pa, 100, code, 1)
  CHECK(code == 0)
  call shpalloc(pb, 100, code, 1)
  call shmem_integer_put(a(100), me, 1, right)
  call shpclmove(pa, 100, code, 1)
  CHECK(code == 0)
  call shpclmove(pa, 100000, code, 1)
  CHECK(code == 1 .and. a(100) == left)
  call shmem_integer_put(a(100000), me, 1, right)
  call shmem_barrier_all
  CHECK(a(100000) == left)
  call shpclmove(pa, -1, code, 0)
  CHECK(code == -1)
  pc = loc(code)
  call shpdeallc(pc, code, 0)
  CHECK(code == -3)
  pc = loc(b(2))
  call shpclmove(pc, 5, code, 0)
  CHECK(code == -5)
  call shpdeallc(pb, code, 1)
  CHECK(code == 0)
  call shpdeallc(pb, code, 0)
  CHECK(code == -4)
  call shpdeallc(pa, code, 1)
end subroutine
