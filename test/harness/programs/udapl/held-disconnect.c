// SPDX-License-Identifier: BSD-2-Clause
/* A preload for uDAPL programs: their first disconnect waits for a line on standard input. */
#include <dat2/udat.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE endpoint, DAT_CLOSE_FLAGS flags)
{
	__typeof__(&dat_ep_disconnect) real = dlvsym(RTLD_NEXT, "dat_ep_disconnect", "DAT_2.0");
	static bool released;

	if (!released && getchar() == EOF)
		return DAT_ABORT;
	released = true;
	return real(endpoint, flags);
}
