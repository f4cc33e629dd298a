C     A program in the old style. It frees a block twice, and asks that
C     an error end the job.
      BLOCK DATA
      INCLUDE 'mpp/shmem.fh'
      INTEGER PSYNC(SHMEM_BARRIER_SYNC_SIZE)
      COMMON /WORK/ PSYNC
      DATA PSYNC /SHMEM_BARRIER_SYNC_SIZE*SHMEM_SYNC_VALUE/
      END

      PROGRAM FIXED
      INCLUDE 'shmem.fh'
      INCLUDE 'shmemx.fh'
      INTEGER PSYNC(SHMEM_BARRIER_SYNC_SIZE)
      COMMON /WORK/ PSYNC
      POINTER (IP, A(1))
      CALL START_PES(0)
      CALL SHPALLOC(IP, 1, IERR, 1)
      CALL SHMEM_PUT4(A, 2.5, 1, MOD(MY_PE() + 1, NUM_PES()))
      CALL SHMEM_BARRIER(0, 0, NUM_PES(), PSYNC)
      IF (MY_PE() .EQ. 0) PRINT '(A, F4.1)', 'got', A(1)
      FLUSH (6)
      CALL SHPDEALLC(IP, IERR, 1)
      CALL SHPDEALLC(IP, IERR, 1)
      END
