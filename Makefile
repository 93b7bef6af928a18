# The extension itself is built by PGXS:
#   make && make install && make installcheck [PG_CONFIG=...]
# These targets install what they need, and leave the system's PostgreSQL alone:
#   make demo | test | bench [PG_CONFIG=...] [TESTS="name ..."]
#   make valgrind [PG_CONFIG=...] [TESTS="name ..."]
#   make fuzz [PG_CONFIG=...] [FUZZ_INPUTS=...] [FUZZ_SEED=...]
#   make sqlsmith [PG_CONFIG=...] [FUZZ_QUERIES=...] [FUZZ_SEED=...]
#   make fuzz-refresh [PG_CONFIG=...] [FUZZ_QUERIES=20000] [FUZZ_SEED=...] [FUZZ_DEPTH=3]
#   make soak [PG_CONFIG=...] [TESTS="soak soak_servers"] [SOAK_CRASHES=...] [SOAK_CALM=180]
#   make dbt [PG_CONFIG=...] [DBT=/path/to/dbt]
#   make dist | deb | distcheck | test-arm64
#   make lint | format [FILES="path ..."]

root := $(dir $(firstword $(MAKEFILE_LIST)))
find_sources = $(sort $(patsubst $(root)%,%,$(wildcard $(addprefix $(root),$(1)))))

EXTENSION = distbucket
MODULE_big = distbucket
OBJS := $(patsubst %.c,%.o,$(call find_sources,src/*.c src/*/*.c src/*/*/*.c $(EXTRA_SOURCES)))
DATA := $(call find_sources,sql/extension/distbucket--*.sql)
PG_CPPFLAGS = -I$(root)src -I$(includedir)
SHLIB_LINK_INTERNAL = $(libpq)
PG_CFLAGS = -MMD -MP
ifeq ($(shell uname -s),Linux)
SHLIB_LINK = -Wl,--version-script=$(root)src/exports.map
endif
EXTRA_CLEAN = $(OBJS:.o=.d)

# Nothing here gains from being inlined by the JIT compiler.
override with_llvm = no

# The tests need a server that preloads the library, which PGXS's rule does not arrange.
NO_INSTALLCHECK = 1

SELF_CONTAINED = demo test dbt fuzz fuzz-refresh soak sqlsmith valgrind bench lint format test-arm64 dist deb distcheck

ifeq ($(filter $(SELF_CONTAINED),$(MAKECMDGOALS)),)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's development files were not found; install them or set PG_CONFIG)
endif
include $(PGXS)

# A binary distribution may name a compiler that lies beside it, or that is not here at all.
ifeq ($(shell command -v $(firstword $(CC))),)
CC := $(firstword $(wildcard $(bindir)/$(CC)) cc)
endif

# Out of tree, search the checkout for sources only, never for the objects of another build.
VPATH =
vpath %.c $(root)
vpath %.control $(root)

$(OBJS): $(root)Makefile | $(sort $(dir $(OBJS)))
$(sort $(dir $(OBJS))):
	mkdir -p $@

-include $(OBJS:.o=.d)

.PHONY: installcheck
installcheck:
	@PG_CONFIG='$(PG_CONFIG)' $(root)scripts/installcheck

else

.PHONY: $(SELF_CONTAINED)
$(SELF_CONTAINED):
	@$(root)scripts/$@

endif
