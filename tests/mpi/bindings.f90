! The layer through both of Fortran's modules. mpif.h shares the bindings of the older one.
subroutine require(condition, what)
  logical, intent(in) :: condition
  character(*), intent(in) :: what
  if (.not. condition) then
    print *, 'failed: ', what
    error stop 1
  end if
end subroutine

subroutine with_mpi(me, next, previous)
  use mpi
  implicit none
  integer, intent(in) :: me, next, previous
  integer, volatile :: cells(4), fetched
  integer :: win, request, key, type_key, single, error
  integer(MPI_ADDRESS_KIND) :: value, address
  logical :: is_set

  cells = 0
  call MPI_Win_create(cells, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)
  call MPI_Get_address(cells, address, error)
  call MPI_Win_get_attr(win, MPI_WIN_BASE, value, is_set, error)
  call require(is_set .and. value == address, 'the base')
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, is_set, error)
  call require(is_set .and. value == 16, 'the size')
  call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, is_set, error)
  call require(is_set .and. value == MPI_WIN_FLAVOR_CREATE, 'the flavor')
  call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, key, address, error)
  call MPI_Win_set_attr(win, key, 99_MPI_ADDRESS_KIND, error)
  call MPI_Win_get_attr(win, key, value, is_set, error)
  call require(is_set .and. value == 99, 'an attribute of the program')

  call MPI_Win_fence(0, win, error)
  call MPI_Put(me, 1, MPI_INTEGER, next, 2_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, error)
  call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, error)
  call require(all(cells == [0, 0, previous, 0]), 'a put')
  call MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win, error)
  call MPI_Rget(fetched, 1, MPI_INTEGER, next, 2_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, request, &
                error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call require(fetched == me .and. request == MPI_REQUEST_NULL, 'a get with a request')

  call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, type_key, address, &
                              error)
  call MPI_Type_contiguous(1, MPI_INTEGER, single, error)
  call MPI_Type_commit(single, error)
  call MPI_Type_set_attr(single, type_key, 7_MPI_ADDRESS_KIND, error)
  call MPI_Get(fetched, 1, single, next, 2_MPI_ADDRESS_KIND, 1, single, win, error)
  call MPI_Type_free(single, error)
  call MPI_Type_contiguous(1, MPI_INTEGER, single, error)
  call MPI_Type_get_attr(single, type_key, value, is_set, error)
  call require(.not. is_set, 'a new datatype has no attribute')
  call MPI_Type_free(single, error)
  call MPI_Type_free_keyval(type_key, error)
  call MPI_Win_unlock(next, win, error)
  call MPI_Win_free(win, error)
  call MPI_Win_free_keyval(key, error)
end subroutine

program bindings
  use mpi_f08
  use iso_c_binding
  implicit none
  type(MPI_Win) :: win
  type(MPI_Request) :: requests(1)
  type(c_ptr) :: base
  double precision, pointer, volatile :: totals(:)
  double precision, volatile :: fetched(2)
  double precision :: parts(2) = [1d0, 2d0]
  integer(MPI_ADDRESS_KIND) :: value
  integer :: me, ranks
  logical :: is_set

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, me)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call with_mpi(me, mod(me + 1, ranks), mod(me + ranks - 1, ranks))

  call MPI_Win_allocate(16_MPI_ADDRESS_KIND, 8, MPI_INFO_NULL, MPI_COMM_WORLD, base, win)
  call c_f_pointer(base, totals, [2])
  call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, is_set)
  call require(is_set .and. value == 8, 'the unit')
  totals = 0
  call MPI_Win_fence(0, win)
  call MPI_Accumulate(parts, 2, MPI_DOUBLE_PRECISION, 0, 0_MPI_ADDRESS_KIND, 2, &
                      MPI_DOUBLE_PRECISION, MPI_SUM, win)
  call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
  call MPI_Win_lock_all(0, win)
  call MPI_Rget(fetched, 2, MPI_DOUBLE_PRECISION, 0, 0_MPI_ADDRESS_KIND, 2, MPI_DOUBLE_PRECISION, &
                win, requests(1))
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
  call require(all(nint(fetched) == [ranks, 2 * ranks]), 'an accumulate')
  call MPI_Win_unlock_all(win)
  call MPI_Win_free(win)
  call MPI_Finalize()
end program
