/*
 * mute.c
 *	  Keep all messages but errors from the client, for the length of a scope.
 *
 * client_min_messages would not do: INFO passes it, and a function may have a value of
 * its own. So the messages are dropped on their way out. The server log still gets them.
 */
#include "postgres.h"

/* libpq.h would need the headers of these libraries, for a struct that is not used here. */
#undef ENABLE_GSS
#undef USE_OPENSSL

#include "libpq/libpq.h"
#include "utils/guc.h"

#include "util/mute.h"

/* A hidden setting, so that it ends with its scope, or with an error. */
#define SETTING "distbucket.muted"

#define NOTICE_RESPONSE 'N'

static bool is_muted;
static const PQcommMethods *previous_methods;

static int
put_message(char type, const char *data, size_t length)
{
	if (is_muted && type == NOTICE_RESPONSE)
		return 0;
	return previous_methods->putmessage(type, data, length);
}

/* Keeps notices from the client until the current scope is left. */
void
mute_client(void)
{
	static PQcommMethods methods;

	if (previous_methods == NULL)
	{
		previous_methods = PqCommMethods;
		methods = *previous_methods;
		methods.putmessage = put_message;
		PqCommMethods = &methods;
	}
	(void) set_config_option(SETTING, "on", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

void
mute_install(void)
{
	DefineCustomBoolVariable(
		SETTING, "Whether another role's code is running.", NULL, &is_muted, false, PGC_SUSET,
		GUC_NO_SHOW_ALL | GUC_NO_RESET_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, NULL, NULL,
		NULL);
}
